"""What `jitscope cache warm` needs of Numba.

A recorded run logs a *recipe* for each build: a pickle of the function and its argument types. What an import gives is
only named in it. Anything else, such as a factory's closure or a script's function, is copied. Entries are keyed by
content, so compiling a copy stores the entry that the original will hit.

    recipes      writes them, in the recorded process
    pickling     decides what is named and what is copied
    copies       makes those objects again, in a worker of `cache warm`
    extensions   has that worker load Numba's extensions in their turn
    replay       compiles a recipe there
"""
