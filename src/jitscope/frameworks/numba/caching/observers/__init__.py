"""The hooks that notice what a compile reads and asks, and write that into its trace."""
