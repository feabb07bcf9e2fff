package main

import (
	"fmt"
)

func describeDataset(o object) (description, error) {
	ds, err := o.store.Dataset(o.name)
	if err != nil {
		return description{}, err
	}
	s := ds.Stats()
	return description{stats: s, summary: counted(s.Sequences, "sequence") + ", " + byteSize(s.Bytes)}, nil
}

func describeReservoir(o object) (description, error) {
	s, err := o.store.ReservoirStats(o.name)
	return description{stats: s, summary: fmt.Sprintf("holds %s of %s seen", number(s.Held), number(s.Seen))}, err
}

func describeLoader(o object) (description, error) {
	s, err := o.store.LoaderState(o.name)
	return description{stats: s, summary: "at step " + number(s.Position.Step)}, err
}
