package main

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"unicode"
)

const (
	buckets      = 1 << 12
	learningRate = 0.2
)

// model is softmax regression on the words of a text, hashed into buckets.
type model struct {
	classes int
	weights []float32 // for each bucket, a weight for each class
}

func newModel(classes int) *model {
	return &model{classes: classes, weights: make([]float32, buckets*classes)}
}

// words returns the weights of each word in the text.
func (m *model) words(text []byte) (rows [][]float32) {
	between := func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) }
	for word := range bytes.FieldsFuncSeq(bytes.ToLower(text), between) {
		bucket := int(crc32.ChecksumIEEE(word) % buckets)
		rows = append(rows, m.weights[bucket*m.classes:][:m.classes])
	}
	return rows
}

func (m *model) scores(words [][]float32) []float32 {
	scores := make([]float32, m.classes)
	for _, word := range words {
		for class, weight := range word {
			scores[class] += weight
		}
	}
	return scores
}

func (m *model) predict(text []byte) (class int) {
	scores := m.scores(m.words(text))
	return slices.Index(scores, slices.Max(scores))
}

// learn takes one step of gradient descent, and returns the loss before it.
func (m *model) learn(text []byte, class int) float64 {
	words := m.words(text)
	scores := m.scores(words)
	top, sum := slices.Max(scores), 0.0
	for _, score := range scores {
		sum += math.Exp(float64(score - top))
	}
	logSum := float64(top) + math.Log(sum)

	gradient := make([]float32, m.classes)
	for c, score := range scores {
		gradient[c] = float32(math.Exp(float64(score) - logSum))
	}
	gradient[class]--
	for _, word := range words {
		for c, slope := range gradient {
			word[c] -= learningRate * slope
		}
	}
	return logSum - float64(scores[class])
}

func (m *model) save() []byte {
	saved, _ := binary.Append(nil, binary.LittleEndian, m.weights) // floats always encode
	return saved
}

func (m *model) load(r io.Reader) error { return binary.Read(r, binary.LittleEndian, m.weights) }
