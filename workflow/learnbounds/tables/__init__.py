"""Reads columns of numbers from users' files, arrays and data frames, a block of rows at a time.

Whatever could be read in two ways is refused, and the message names the option that settles it.

Start at table.py, whose `Table` is what the rest of learnbounds uses. A table gets its rows from a
reader (reader.py). The file's content decides which reader, whatever the file's name (files.py).

============  =======================================================  =====================
reader        format                                                   what is held in memory
============  =======================================================  =====================
delimited.py  delimited text: plain, gzip, bzip2, xz or zipped         one block
workbook.py   one sheet of an xlsx workbook                            the sheet
parquet.py    a Parquet file, or a folder of parts                     one block
npz.py        NumPy's vectors, matrices and structured arrays          the chosen arrays
arrays.py     arrays, sparse matrices and data frames in Python        the caller's data
============  =======================================================  =====================

Text and sheets are laid out for people, so the first two readers must find the header
(header_search.py), find where the data start (layout.py) and check each row (rows.py). The other
three have columns with types, and share typed.py.

Every reader hands its cells to blocks.py, which converts plain numbers in bulk and leaves the rest
to columns.py, cells.py and levels.py. On the first pass, codes.py looks for numbers such as -999
that stand for a missing value, and totals.py looks for a closing row of totals.
"""
