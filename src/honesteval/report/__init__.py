"""Tables, figures and the HTML report of a run folder."""
