checks:
  orders: {url: "http://127.0.0.1:8181/verdict"}
tools:
  refund: {risk: medium, checks: [orders]}
