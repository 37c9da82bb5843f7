display_information:
  name: ops-bot
features:
  bot_user:
    display_name: ops-bot
oauth_config:
  scopes:
    bot: ["app_mentions:read", "channels:history", "groups:history", "chat:write"]
settings:
  event_subscriptions:
    request_url: https://bot.example.com/slack/events
    bot_events: [app_mention, message.channels, message.groups]
  interactivity:
    is_enabled: true
    request_url: https://bot.example.com/slack/events
