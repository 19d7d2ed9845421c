# Paste this at https://api.slack.com/apps: Create New App, From a manifest. See docs/getting-started/slack.md.
display_information:
  name: kt
  description: An assistant, hosted by kt-gateway.
features:
  bot_user:
    display_name: kt
    always_online: true
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /kt
      description: Give the assistant a command
      usage_hint: help | new | stop | status
      should_escape: true
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:read
      - im:write
      - mpim:history
      - mpim:read
      - pins:read
      - reactions:read
      - reactions:write
      - usergroups:read
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - app_mention
      - app_uninstalled
      - channel_archive
      - channel_deleted
      - channel_left
      - group_archive
      - group_deleted
      - group_left
      - message.channels
      - message.groups
      - message.im
      - message.mpim
      - pin_added
      - reaction_added
      - reaction_removed
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  token_rotation_enabled: false
