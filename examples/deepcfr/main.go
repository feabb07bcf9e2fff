// Command deepcfr solves Kuhn poker by Deep CFR (Brown, Lerer, Gross and Sandholm, 2019), with its
// three sample memories in reservoirs. The first player's value approaches -1/18. Kill it whenever you
// like and start it again: it ends with the very networks and samples of a run that was left alone.
//
//	go run ./examples/deepcfr
//	go run ./cmd/storectl sample deepcfr.db regrets-0 --batch 5 --steps 1
//	go run ./cmd/storectl diff deepcfr.db 58 latest
//
// Unlike the paper, it trains each network on from the last iteration rather than anew.
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
)

var (
	storePath  = flag.String("store", "deepcfr.db", "the store's `file`")
	iterations = flag.Int("iterations", 60, "raise it to take a finished run further")
	capacity   = flag.Int("capacity", 100_000, "`samples` in each reservoir")
	hands      = flag.Int("hands", 3000, "hands that each player explores in an iteration")
	batches    = flag.Int("batches", 100, "batches that each network learns from in an iteration")
	seed       = flag.Uint64("seed", 1, "seed of all chance")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.NArg() > 0 || min(*iterations, *hands, *batches) < 1 {
		log.Fatal("deepcfr takes only flags, whose counts must be 1 or more")
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	st, err := store.Open(*storePath, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()

	var s solver
	done, err := s.resume(st)
	if err != nil {
		return err
	}
	fmt.Printf("%s: starting after iteration %d\n", *storePath, done)
	for iteration := done + 1; iteration <= *iterations; iteration++ {
		if err := s.iterate(iteration); err != nil {
			return err
		}
		// One transaction keeps the networks, and those samples that are new since the last.
		blobs := map[string]io.Reader{"networks": bytes.NewReader(s.weights())}
		if _, err := st.Checkpoint(store.CheckpointOptions{Step: iteration, Blobs: blobs}); err != nil {
			return err
		}
		fmt.Printf("iteration %3d  %s\n", iteration, s.score())
	}
	digest := sha256.Sum256(s.weights())
	fmt.Printf("%s  (an equilibrium has %+.4f and 0), networks %x\n", s.score(), -1.0/18, digest[:8])
	return nil
}

// resume loads the last checkpoint, and returns how many iterations it had done.
func (s *solver) resume(st *store.Store) (done int, err error) {
	// Resume puts the reservoirs, and their random draws, back where they were when the networks were saved.
	cp, err := st.Resume()
	if err != nil {
		return 0, err
	}
	for i, name := range []string{"regrets-0", "regrets-1", "strategy"} {
		options := store.ReservoirOptions{Capacity: *capacity, Seed: *seed, Stream: uint64(i)}
		if s.memories[i], err = store.OpenReservoir(st, name, codec.Msgpack[sample]{}, options); err != nil {
			return 0, err
		}
	}
	if cp.Step == 0 {
		return 0, nil
	}
	weights, err := cp.Blob("networks")
	if err != nil {
		return 0, err
	}
	return cp.Step, binary.Read(weights, binary.LittleEndian, &s.networks)
}

func (s *solver) weights() []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, &s.networks) // it fails only on types of no fixed size
	return data
}

func (s *solver) score() string {
	result := s.networks[average].strategy()
	return fmt.Sprintf("value %+.4f  exploitability %.4f", result.value(0), result.exploitability())
}
