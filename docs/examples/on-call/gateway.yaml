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
    # Posted at once, even if the model is down. Each alert has a line, with recoveries first, since
    # the group's own status stays "firing" for as long as any one of them fires.
    text: |
      {% for alert in (body.alerts | sort(attribute="status", reverse=true))[:20] -%}
      **{{ alert.status | upper }}** {{ alert.labels.alertname | default("Alert") | literal }}
      {%- if alert.labels.instance is defined %} on {{ alert.labels.instance | literal }}{% endif %}
      {%- if alert.annotations.summary is defined %}: {{ alert.annotations.summary | literal }}{% endif %}
      {% endfor -%}
      {% if body.alerts[20:] %}And {{ body.alerts[20:] | length }} more.{% endif %}
    # Empty once all have resolved, which so costs no model call.
    prompt: |
      {% if body.status == "firing" %}
      This is how the alerts stand. Look into those that are firing.
      {% for alert in body.alerts %}
      - {{ alert.status }}, began {{ alert.startsAt }}: {{ alert.labels }} {{ alert.annotations }}
      {% endfor %}
      {% endif %}
    # A thread for each incident, which lasts for as long as each delivery shares an alert with an
    # earlier one. An alert that fires anew has another start, and so is another incident.
    correlate_by: "{% for alert in body.alerts %}{{ alert.fingerprint }}@{{ alert.startsAt }} {% endfor %}"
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
