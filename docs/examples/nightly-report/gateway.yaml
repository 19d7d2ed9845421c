# Each night, a team of two reports in Slack what changed in a git repository.
# Each ${NAME} comes from .env.
data_dir: ~/.local/share/kt-nightly-report
timezone: ${TIMEZONE}

creatures:
  desk: ./desk

platforms:
  slack:
    bot_token: ${SLACK_BOT_TOKEN}
    app_token: ${SLACK_APP_TOKEN}
    allow: ["chat:${REPORT_CHANNEL_ID}"]  # anyone there may ask about a report, in its thread
    owners: ${OWNER_ID}  # is told if the schedule keeps failing
    dms: "off"

schedules:
  nightly:
    cron: "0 4 * * *"
    prompt: Report on the commits of the last 24 hours.
    creature: desk
    deliver_to: slack:${REPORT_CHANNEL_ID}
    timeout: 20m
    grace: 6h  # if the machine was off at four, a late report is still of use

budgets:
  per_schedule: {tokens_per_day: 1m}
  total: {tokens_per_day: 2m}
