// node2vec (Grover and Leskovec) and DeepWalk (Perozzi, Al-Rfou and Skiena), which is node2vec with
// p = q = 1. Walks are taken some thousands at a time, learned from, and dropped.
#pragma once

#include <nearhop/jobs/embed/method.h>

namespace nearhop {

EmbedMethod node2vec_method();
EmbedMethod deepwalk_method();

}  // namespace nearhop
