defaults: {max_risk: high}
tools:
  search: {risk: low, rate: 2/hour}
  wipe: {risk: low, rate: 0/hour}
  send_email: {requires_approval: true}
approvals: {hold: 0s}
