"""What the cache knows of PoCL.

PoCL compiles twice. A build makes LLVM bitcode, in a folder of PoCL's cache that is named after a hash of the
preprocessed source. A kernel's first launch with each local size then adds machine code to that folder. A binary is an
archive of the folder, with the hash, so a loaded program shares its machine code with one that is built from source.
"""
