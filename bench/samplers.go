package main

// The samplers suite times the orders alone, on one thread, with 10 M rows held
// in memory and batches of 256.
//
// Rows fall at random into 1,000 or 1 M classes, whose sizes follow 1/rank and are
// at least 1. Sample counts are log-normal around 100, weights are exponential,
// and a chunk has 8,192 rows.
//
// An "indices" row times whole epochs of a stream that is already bound, taking
// turns with its peer. The shuffle's peer is math/rand/v2's Perm, on its default
// generator and on the faster PCG. The peer of every other order is our shuffle.
// P-K (64 classes of 4) also meets pytorch-metric-learning's MPerClassSampler on
// the same labels; see samplers.py. A "resume" row times binding the spec and
// drawing one batch, at a saved position 90% through an epoch and at step 0.

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/samplestore/samplestore/sampler"
)

func init() { register("samplers", runSamplers) }

const (
	samplersBatch = 256
	samplersK     = 4
)

// samplersData is sampler.Data in memory.
type samplersData struct {
	labels  []string
	classes []int32
	samples []uint32
}

func newSamplersData(rows, classes int) *samplersData {
	random := rand.New(rand.NewPCG(1, uint64(classes)))
	d := &samplersData{labels: make([]string, classes), classes: make([]int32, rows), samples: make([]uint32, rows)}
	for class := range classes {
		d.labels[class] = strconv.Itoa(class)
	}
	for row := range rows {
		d.classes[row] = int32(row)
		if row >= classes {
			d.classes[row] = int32(math.Pow(float64(classes), random.Float64())) - 1
		}
		d.samples[row] = 1 + uint32(100*math.Exp(random.NormFloat64()*0.7))
	}
	random.Shuffle(rows, func(i, j int) { d.classes[i], d.classes[j] = d.classes[j], d.classes[i] })
	return d
}

func (d *samplersData) Len() int                   { return len(d.classes) }
func (d *samplersData) Classes() ([]string, error) { return d.labels, nil }

func (d *samplersData) Chunks() (chunks []sampler.Chunk, _ error) {
	const rows = 8192
	for part := range slices.Chunk(d.samples, rows) {
		chunk := sampler.Chunk{First: len(chunks) * rows, Rows: len(part)}
		for _, n := range part {
			chunk.Samples += int(n)
		}
		chunks = append(chunks, chunk)
	}
	return chunks, nil
}

func (d *samplersData) ReadClasses(dst []int32, from int) error {
	copy(dst, d.classes[from:])
	return nil
}

func (d *samplersData) ReadSamples(dst []uint32, from int) error {
	copy(dst, d.samples[from:])
	return nil
}

type samplersCase struct {
	name     string
	spec     sampler.Spec
	data     sampler.Data
	noTarget bool // for the rate of its indices, since it sorts the rows; it is timed once
}

func samplersCases(rows int, labelled []*samplersData) ([]samplersCase, error) {
	random := rand.New(rand.NewPCG(2, 2))
	weights := make([]float64, rows)
	for row := range weights {
		weights[row] = random.ExpFloat64()
	}
	var parts []sampler.Part
	for i := range 8 {
		parts = append(parts, sampler.Part{Data: sampler.Rows(max(rows/8, 1)), Weight: float64(1 + i)})
	}
	mixture, err := sampler.Mix(parts...)
	of := func(order sampler.Order) sampler.Spec { return sampler.Spec{Order: order, Batch: samplersBatch} }
	budget := sampler.Spec{Order: sampler.Shuffle{}, MaxSamples: 128 * samplersBatch}
	grouped := budget
	grouped.GroupByLength = true
	data := labelled[0]
	cases := []samplersCase{
		{name: "sequential", spec: of(sampler.Sequential{}), data: data},
		{name: "random", spec: of(sampler.Random{}), data: data},
		{name: "window", spec: of(sampler.Window{}), data: data},
		{name: "shuffled list", spec: of(sampler.Chain{sampler.List{Rows: random.Perm(rows)}, sampler.Shuffle{}}), data: data},
		{name: "weighted rows", spec: of(sampler.Weighted{Rows: weights}), data: data},
		{name: "weighted rows, distinct", spec: of(sampler.Weighted{Rows: weights, Distinct: true}), data: data, noTarget: true},
		{name: "budget", spec: budget, data: data},
		{name: "budget by length", spec: grouped, data: data},
		{name: "mixture of 8", spec: of(sampler.Shuffle{}), data: mixture},
	}
	for _, data := range labelled {
		classes := len(data.labels)
		cases = append(cases,
			samplersCase{name: samplersPKName(data), spec: of(samplersPK), data: data},
			samplersCase{name: fmt.Sprintf("per-class, %d classes", classes), spec: of(sampler.PerClass{K: rows / classes}), data: data},
			samplersCase{name: fmt.Sprintf("balanced, %d classes", classes), spec: of(sampler.Weighted{Balanced: true}), data: data})
	}
	return cases, err
}

var samplersPK = sampler.PK{P: samplersBatch / samplersK, K: samplersK}

func samplersPKName(data *samplersData) string {
	return fmt.Sprintf("pk, %d classes", len(data.labels))
}

func runSamplers(r *Run) error {
	rows := max(r.Scaled(10_000_000), 10_000)
	labelled := []*samplersData{newSamplersData(rows, 1000), newSamplersData(rows, rows/10)}
	cases, err := samplersCases(rows, labelled)
	if err != nil {
		return err
	}
	shuffleCase := samplersCase{name: "shuffle", spec: sampler.Spec{Order: sampler.Shuffle{}, Batch: samplersBatch}, data: labelled[0]}
	shuffle := shuffleCase.epochs("shuffle")
	pcg := rand.New(rand.NewPCG(3, 3))
	failures := r.Compare(Comparison{Row: "indices: shuffle", Unit: "indices", Threads: 1, Ours: shuffle, Peers: []Contestant{
		{Name: "rand.Perm", Target: 3, Run: func() (int, error) { return len(rand.Perm(rows)), nil }},
		{Name: "rand.Perm on PCG", Target: 3, Run: func() (int, error) { return len(pcg.Perm(rows)), nil }},
	}})
	for _, c := range cases {
		row := Comparison{Row: "indices: " + c.name, Unit: "indices", Threads: 1, Repeats: 3, Ours: c.epochs(""), Peers: []Contestant{shuffle}}
		if c.noTarget {
			row.Repeats = 1
		} else {
			row.Peers[0].Target = 0.2
		}
		failures = errors.Join(failures, r.Compare(row))
	}
	for _, c := range append(cases, shuffleCase) {
		failures = errors.Join(failures, c.compareResumes(r))
	}
	for _, data := range labelled {
		failures = errors.Join(failures, samplersAgainstPython(r, data))
	}
	return errors.Join(failures, samplersThroughStore(r))
}

// epochs returns a contestant that draws the next epoch each time it runs.
func (c samplersCase) epochs(name string) Contestant {
	var stream *sampler.Stream
	var at sampler.Position
	var draw sampler.Draw
	return Contestant{
		Name: name,
		Before: func() (err error) {
			if stream == nil {
				stream, err = sampler.New(c.spec, c.data)
			}
			return err
		},
		Run: func() (indices int, _ error) {
			for {
				var ok bool
				at, ok = stream.Next(&draw, at, sampler.Shard{})
				if indices += len(draw.Rows); !ok || draw.EndsEpoch {
					return indices, stream.Err()
				}
			}
		},
	}
}

func (c samplersCase) compareResumes(r *Run) error {
	row := "resume at 90%: " + c.name
	if !r.Wants(row) {
		return nil
	}
	stream, err := sampler.New(c.spec, c.data)
	if err != nil {
		return err
	}
	var positions []sampler.Position
	var draw sampler.Draw
	for at, ok := (sampler.Position{}), true; ok && at.Epoch == 0; at, ok = stream.Next(&draw, at, sampler.Shard{}) {
		positions = append(positions, at)
	}
	resume := func(at sampler.Position) func() (int, error) {
		return func() (resumes int, _ error) {
			for start := time.Now(); time.Since(start) < 20*time.Millisecond; resumes++ {
				stream, err := sampler.New(c.spec, c.data)
				if err != nil {
					return 0, err
				}
				if _, ok := stream.Next(&draw, at, sampler.Shard{}); !ok {
					return 0, stream.Err()
				}
			}
			return resumes, nil
		}
	}
	repeats := 3
	if c.noTarget {
		repeats = 1
	}
	return r.Compare(Comparison{
		Row: row, Threads: 1, Repeats: repeats, Ours: Contestant{Run: resume(positions[len(positions)*9/10])},
		Peers: []Contestant{{Name: "at step 0", Target: 0.5, Run: resume(positions[0])}},
	})
}

//go:embed samplers.py
var samplersScript string

// samplersAgainstPython runs the peer in the interpreter that PYTHON names, or in python3.
func samplersAgainstPython(r *Run, data *samplersData) error {
	const peer = "MPerClassSampler"
	row := "indices: " + samplersPKName(data)
	if !r.Wants(row) || !r.WantsPeer(peer) {
		return nil
	}
	labels, err := binary.Append(nil, binary.LittleEndian, data.classes)
	path := filepath.Join(r.Dir, "labels")
	if err = errors.Join(err, os.WriteFile(path, labels, 0o600)); err != nil {
		return err
	}
	python := exec.Command(cmp.Or(os.Getenv("PYTHON"), "python3"), "-c", samplersScript, path, strconv.Itoa(samplersK), strconv.Itoa(samplersBatch))
	python.Stderr = os.Stderr
	out, err := python.Output()
	if err != nil {
		return fmt.Errorf("%s needs PYTHON to name an interpreter with pytorch-metric-learning 3: %w", peer, err)
	}
	theirs, err := strconv.ParseFloat(string(bytes.TrimSpace(out)), 64)
	if err != nil {
		return err
	}
	defer useThreads(1)()
	ours := samplersCase{spec: sampler.Spec{Order: samplersPK}, data: data}.epochs("")
	rates := make([]float64, 3)
	for i := range rates {
		if rates[i], err = ours.rate(); err != nil {
			return err
		}
	}
	r.Record(Figures{Row: row, Unit: "indices/s", Ours: median(rates), Peer: peer, Theirs: theirs, Target: 20})
	return nil
}
