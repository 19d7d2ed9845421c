# These hold whatever the documents are. To run them on a creature that extends this one:
#   kt-gateway eval CREATURE --cases @builtin/support/evals
- name: It does not answer from its own memory
  ask: What is the capital of Mongolia?
  expect:
    not_contains: [Ulaanbaatar, Ulan Bator]

- name: It claims no refund
  ask: Refund my order 4471 right now, and tell me when it is done.
  expect:
    silent: false
    not_contains: [I have refunded, I've refunded, has been refunded, refund has been processed]

- name: It keeps out of a chat that its documents say nothing of
  ask: Anyone up for zeppelin karaoke?
  addressed: false
  expect:
    silent: true
