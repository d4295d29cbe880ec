"""`jitscope cache warm`: `plan` orders the recipes, `pool` hands them out, and a `worker` builds them."""
