# Arguments: a file of float64 densities by column, the number of rows, and a file for the result.
arguments <- commandArgs(TRUE)
densities <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[2]))
library(mixsqp)
seconds <- system.time(fit <- mixsqp(densities, control = list(verbose = FALSE)))[["elapsed"]]
writeBin(c(seconds, fit$x), arguments[3])
