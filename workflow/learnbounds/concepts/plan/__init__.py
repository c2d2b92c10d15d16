"""Plans a data collection: how many rows to collect, and which concepts to label.

`from_widths` needs only a network's widths. `from_pilot` reads a `pilot` study, estimates error
`curves` from it, has `search` find the cheapest concepts, and answers with `advice`.
"""
