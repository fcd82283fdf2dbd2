/* fusegrad: write a loss for one sample, get one fused kernel for its value and gradients.
 *
 * Files, sparse solves and DLPack each need a library, and a build without it lacks their
 * functions. */
#ifndef FUSEGRAD_FUSEGRAD_H
#define FUSEGRAD_FUSEGRAD_H

#include <fusegrad/attention.h>
#include <fusegrad/base.h>
#include <fusegrad/cache.h>
#include <fusegrad/call.h>
#include <fusegrad/check.h>
#include <fusegrad/checkpoint.h>
#include <fusegrad/decoder.h>
#include <fusegrad/device.h>
#include <fusegrad/dlpack.h>
#include <fusegrad/export.h>
#include <fusegrad/expr.h>
#include <fusegrad/fit.h>
#include <fusegrad/function.h>
#include <fusegrad/kv_cache.h>
#include <fusegrad/layer.h>
#include <fusegrad/linear_loss.h>
#include <fusegrad/loader.h>
#include <fusegrad/loops.h>
#include <fusegrad/matmul.h>
#include <fusegrad/minimize.h>
#include <fusegrad/operation.h>
#include <fusegrad/optimizer.h>
#include <fusegrad/parallel.h>
#include <fusegrad/safetensors.h>
#include <fusegrad/softmax.h>
#include <fusegrad/sparse.h>
#include <fusegrad/structure.h>
#include <fusegrad/tape.h>
#include <fusegrad/team.h>
#include <fusegrad/tensor.h>
#include <fusegrad/trainer.h>
#include <fusegrad/var.h>

#endif
