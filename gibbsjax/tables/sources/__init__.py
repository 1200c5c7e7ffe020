"""Files, folders, frames and arrays, each as a sheet of named columns."""
