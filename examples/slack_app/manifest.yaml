# At https://api.slack.com/apps, choose "Create New App", then "From a manifest", and paste this.
# It uses Socket Mode. For callbacks instead, set socket_mode_enabled to false, and fill in request_url.
display_information:
  name: toolrein
  description: Approve or reject the tool calls that toolrein holds
features:
  bot_user:
    display_name: toolrein
oauth_config:
  scopes:
    bot:
      - chat:write
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
    # request_url: https://toolrein.example.com/hooks/slack
  org_deploy_enabled: false
  token_rotation_enabled: false
