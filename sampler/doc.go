// Package sampler decides which rows make each batch of a training run. It does no I/O.
//
// A [Spec] names an [Order], a batch size and a seed. Bound to [Data] by [New], it is one global
// [Stream] of batches. A batch is a pure function of the spec, the data and a [Position], computed
// in integer arithmetic: it is the same on every CPU and in every release, and to resume a run is to
// remember three integers. Each rank takes a contiguous share of every batch, so the number of
// ranks may change between any two steps.
package sampler
