// Package codec turns the samples of a reservoir into bytes and back.
//
// Pick [Bytes], [Numbers], [Msgpack] or [Binary], or implement [Codec].
package codec
