"""From the columns of a sheet to the cells of the candidates, and the kind of those cells."""
