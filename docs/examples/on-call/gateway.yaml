# Posts Alertmanager's alerts in Slack, and looks into each. Each ${NAME} comes from .env.
data_dir: ~/.local/share/kt-on-call

creatures:
  responder: ./responder

platforms:
  slack:
    bot_token: ${SLACK_BOT_TOKEN}
    app_token: ${SLACK_APP_TOKEN}
    allow: ["chat:${ALERTS_CHANNEL_ID}"]  # anyone there may ask it things
    owners: ${OWNER_ID}
    approvers: ${APPROVERS}  # only these may let it act
    dms: "off"

webhooks:
  alerts:
    verify: bearer
    secret: ${ALERT_SECRET}
    # Posted at once, even if the model is down.
    text: >-
      **{{ body.status | upper }}** {{ body.commonLabels.alertname | default("Alerts") | literal }}
      {{ body.commonAnnotations.summary | default("") | literal }}
    # Empty for an alert that has resolved, which so costs no model call.
    prompt: |
      {% if body.status == "firing" %}
      These alerts are firing. Look into them.
      {% for alert in body.alerts if alert.status == "firing" %}
      - since {{ alert.startsAt }}: {{ alert.labels }} {{ alert.annotations }}
      {% endfor %}
      {% endif %}
    # A thread for each incident. By the group alone, next month's would be buried in today's.
    session: "{{ body.groupKey }} {{ body.alerts | map(attribute='startsAt') | min }}"
    deliver_to: slack:${ALERTS_CHANNEL_ID}

approvals:
  wait_minutes: 20  # after that, the facts that it went by are stale
  grant_days: 1  # "Always here" lasts for an incident, and not for a month

budgets:
  per_webhook: {tokens_per_day: 2m}  # for a storm of alerts
  total: {tokens_per_day: 4m}

# For an Alertmanager on another machine. Put a proxy that ends TLS before it.
# http:
#   hooks: {host: 0.0.0.0, port: 8751}
