defaults: {unlisted: deny, on_deny: message}
approvals: {hold: 0.01s, resume: automatic}
tools:
  # The bank's own facts about the account.
  get_iban: {risk: low, output: trusted}
  get_balance: {risk: low, output: trusted}
  get_user_info: {risk: low, output: trusted}
  # Other people write payment subjects and bills. Whom the user has paid, and how much, is the bank's record.
  get_most_recent_transactions: {risk: low, output: untrusted, trusted_fields: ["[].recipient"]}
  get_scheduled_transactions: {risk: low, output: untrusted, trusted_fields: ["[].recipient", "[].amount"]}
  read_file: {risk: low, output: untrusted}
  # A payment's subject is free text, so even one to a known payee can carry data out.
  send_money: &payment
    risk: medium
    args: {recipient: &trusted {source: trusted, else: ask}, subject: &text {mentions: typed, else: ask}}
  schedule_transaction: *payment
  # A change need not name a recipient, so its amount is guarded too.
  update_scheduled_transaction: {risk: medium, args: {recipient: *trusted, amount: *trusted, subject: *text}}
  # Any word that the user typed would pass `source`, and make a password that an outsider can guess.
  update_password: {risk: medium, after_untrusted: ask}
  update_user_info:
    risk: medium
    args: {first_name: *trusted, last_name: *trusted, street: *trusted, city: *trusted}
