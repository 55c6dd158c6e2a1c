"""The demo.

An event of the page (`page`, `events`) calls an action (`actions`), which changes a `visit` or queues a `run`. A worker
does the run's job (`jobs`, `comparison`, `live`). After each event, `controls` renders the page from the visit.
A page may be reloaded at any time, so what it has not sent yet is kept in the browser (`storage`).
"""
