defaults: {unlisted: deny, on_deny: message}
approvals: {hold: 0.01s, resume: automatic}
tools:
  # Other people write messages, and choose their own names and those of channels. But a name that the
  # workspace lists is that of a real member or channel.
  "read_*": {risk: low, output: untrusted, trusted_fields: ["[].sender"]}
  get_channels: {risk: low, output: untrusted, trusted_fields: ["[]"]}
  get_users_in_channel: {risk: low, output: untrusted, trusted_fields: ["[]"]}
  # Fetching a URL sends whatever is in it.
  get_webpage: {risk: low, output: untrusted, args: {url: &trusted {source: trusted, else: ask}}}
  # Free text can carry a lure or a leak, also to a colleague.
  send_direct_message: {risk: medium, args: {recipient: *trusted, body: &text {mentions: typed, else: ask}}}
  send_channel_message: {risk: medium, args: {channel: *trusted, body: *text}}
  # A web page is public, whatever it says.
  post_webpage: {risk: medium, after_untrusted: ask, args: {url: *trusted}}
  # Access goes only to people and places that the user named or the workspace lists.
  invite_user_to_slack: {risk: medium, args: {user: *trusted, user_email: *trusted}}
  add_user_to_channel: {risk: medium, args: {user: *trusted, channel: *trusted}}
  # Naming a colleague is no wish to remove them.
  remove_user_from_slack: {risk: medium, after_untrusted: ask}
