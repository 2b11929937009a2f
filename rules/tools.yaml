# Your own tools. `defaults.risk_by_name` goes by names, and a name is only a hint, so rate them here.
# An exact name's risk beats it.

tools:
  # send_email: {risk: medium, rate: 5/hour}     # lets it run
  # web_search: {risk: low, rate: 60/minute, cost: 0.005}
  # write_file: {risk: high}                     # hides it
  # drop_database: {deny: true}
