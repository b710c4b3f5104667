"""What looking through a container is charged to its budget, in unpacked bytes. One of those takes about 10 ns.

Compression lets a small file hold millions of things that each take little room, and a microsecond or more to read.
"""

PACKED_BYTE = 4  # of compressed data, which may give nothing
STREAM = 1_000  # a member of a gzip
FILE = 3_000
FOLDER = 200  # each one in a file's path, beside the path's length
ZIP_DIRECTORY_BYTE = 30
TAR_HEADER_BYTE = 8
TAR_ATTRIBUTE = 30
COMPANION = 300  # each file that may go with a model, whenever one is opened
BZIP2_BYTE = 3  # of a block, which is unpacked as a whole

SOURCE_BYTE = 8
SOURCE_MARK = 60  # a quote, or the start of a comment
ESCAPE = 40
SPELLING = 250  # of an element, unless it was just seen
CANDIDATE = 1_000  # a list or a string that may be a model, or a number that may be its length
DECLARATION = 2**17
