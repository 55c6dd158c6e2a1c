"""The demo.

An event of the page (`page`, `events`) calls an action (`actions`), which changes a `visit` or queues a `run`. A worker
does the run's job (`jobs`, `comparison`, `live`). After each event, `controls` renders the page from the visit.
A finished text is shown in `transcript.editor`. Its edits stay in the browser, as a dictation's sound does until it is
transcribed. The page's own scripts send those to `routes`.

The names in `visit.js` and `network.js` are global. `microphone.js`, `dictation.js` and `page.js` share one scope.
"""
