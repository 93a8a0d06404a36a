"""The errors of many candidate fits, on folds of the rows or on each row left out."""
