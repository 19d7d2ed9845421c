# A Discord helper that answers from the files in documents/. Each ${NAME} comes from .env.
data_dir: ~/.local/share/kt-community

creatures:
  helper: ./helper

platforms:
  discord:
    token: ${DISCORD_BOT_TOKEN}
    allow: ["server:${SERVER_ID}"]
    owners: ${OWNER_ID}
    dms: "off"  # answers stay where others can find them, and correct them
    rate_limit: 6/minute

routes:
  # In the help forum it answers each new post, and may call the moderators.
  - who: "chat:${HELP_FORUM_ID}"
    creature: helper
    respond: first_post
    may_ping: "role:${MODERATOR_ROLE_ID}"
    commands: {pause: "role:${MODERATOR_ROLE_ID}"}
  # Elsewhere it waits to be mentioned.
  - creature: helper
    commands: {pause: "role:${MODERATOR_ROLE_ID}"}

# Anyone who joins the server can talk to it, so cap what that may cost.
budgets:
  per_user: {tokens_per_day: 150k}
  total: {tokens_per_day: 3m}
