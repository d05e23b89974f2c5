"""Tables of results, and the HTML reports that hold them."""
