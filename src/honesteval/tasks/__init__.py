"""A package a task, named as the task is. Those with an underscore serve two tasks or more."""
