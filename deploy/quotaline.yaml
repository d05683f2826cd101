# The config that the examples in this folder mount. Its secrets come from the environment.
store: ${REDIS_URL}
projects:
  main:
    keys: ["${GEMINI_API_KEY}"]
tasks:
  chat: { priority: interactive }
  nightly: { priority: background }
clients:
  web: { token: "${WEB_TOKEN}", task: chat }
budget: { monthlyUsd: 200 }
# The default of 1GB would not fit in the 1 GiB that the examples give a container.
maxQueuedSize: 256MB
