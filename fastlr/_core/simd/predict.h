#include "matrix.h"

#define FASTLR_KERNELS "predict_kernels.h"
#include "each_level.h"
#define predict_rows(level, ...) AT_LEVEL(predict_rows, level)(__VA_ARGS__)
