package sampler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samplestore/samplestore/internal/errs"
)

// A Spec defines a stream of batches over any data.
type Spec struct {
	Order Order `json:"-"`
	// Batch is the number of rows in a batch, over all ranks together. With PK it may be left 0.
	// With MaxSamples it is an optional upper limit.
	Batch int    `json:"batch,omitempty"`
	Seed  uint64 `json:"seed"`
	// Epochs says when to stop, 0 for never. It has no effect on the batches, so it may change on resume.
	Epochs int `json:"epochs,omitempty"`
	// Last says what becomes of an epoch's last batch when too few rows are left to fill it.
	Last Last `json:"last,omitempty"`
	// MaxSamples, if set, fills each batch with whole sequences until the next would take it past
	// this many samples (tokens). A longer sequence is a batch of its own.
	MaxSamples int `json:"max_samples,omitempty"`
	// GroupByLength makes those batches of sequences of like length. Padded to its longest sequence,
	// a batch then still fits MaxSamples and grows by less than 10%.
	GroupByLength bool `json:"group_by_length,omitempty"`
}

// pk returns the order that comes last in the spec, if that is a PK.
func (s Spec) pk() (PK, bool) {
	links := linksOf(s.Order)
	if len(links) == 0 {
		return PK{}, false
	}
	o, ok := links[len(links)-1].(PK)
	return o, ok
}

// Orders returns a new list of the orders that the spec runs, first to last, with no chains or pointers among them.
func (s Spec) Orders() []Order { return linksOf(s.Order) }

// withDefaults fills in the batch size that the order implies.
func (s Spec) withDefaults() Spec {
	if o, ok := s.pk(); ok && s.Batch == 0 {
		s.Batch = o.P * o.K
	}
	return s
}

// check refuses the settings that no data can satisfy.
func (s Spec) check() error {
	if _, err := s.Last.MarshalText(); err != nil {
		return err
	}
	if o, ok := s.pk(); ok {
		if err := o.check(); err != nil {
			return err
		}
		if s.Batch != o.P*o.K || s.MaxSamples != 0 {
			return errs.Invalidf("a pk batch has p*k = %d rows; leave out batch and max samples", o.P*o.K)
		}
	}
	switch {
	case s.Epochs < 0:
		return errs.Invalidf("epochs is %d; give a positive number, or 0 for no end", s.Epochs)
	case s.MaxSamples < 0 || s.MaxSamples > maxBudget:
		return errs.Invalidf("max samples is %d; give a number from 1 to %d", s.MaxSamples, maxBudget)
	case s.Batch < 0 || s.Batch > maxBatch || s.Batch == 0 && s.MaxSamples == 0:
		return errs.Invalidf("batch is %d; give a size from 1 to %d, or set max samples", s.Batch, maxBatch)
	case s.MaxSamples > 0 && s.Last != Short:
		return errs.Invalidf("batches cut by max samples have no fixed size to %s to; leave out last", s.Last)
	case s.GroupByLength && s.MaxSamples == 0:
		return errs.Invalidf("grouping by length needs a budget; set max samples")
	}
	return nil
}

// Last is a way to end an epoch that the batch size does not divide.
type Last int

const (
	// Short yields the rows that are left. Every rank takes the step, some perhaps with no rows.
	Short Last = 0
	// Drop leaves those rows out of the epoch. A Mixture starts its next epoch with them.
	Drop Last = 1
	// Pad fills the batch with the epoch's first rows, and counts them in Draw.Padding.
	Pad Last = 2
)

var lastNames = []string{Short: "short", Drop: "drop", Pad: "pad"}

// MarshalText returns "short", "drop" or "pad".
func (l Last) MarshalText() ([]byte, error) {
	if l < Short || l > Pad {
		return nil, errs.Invalidf("last is %d; use Short, Drop or Pad", int(l))
	}
	return []byte(lastNames[l]), nil
}

// UnmarshalText reads what MarshalText writes.
func (l *Last) UnmarshalText(text []byte) error {
	i := slices.Index(lastNames, strings.ToLower(string(text)))
	if i < 0 {
		return errs.Invalidf("last is %q; use short, drop or pad", text)
	}
	*l = Last(i)
	return nil
}

func (l Last) String() string {
	if l < Short || l > Pad {
		return fmt.Sprint(int(l))
	}
	return lastNames[l]
}

// Version returns the version of the algorithms behind the spec. Save it with a Position, which
// means nothing under another version.
func (s Spec) Version() int {
	version := 1
	for _, link := range s.Orders() {
		if link != nil {
			version += revisions[link.kind()]
		}
	}
	return version
}

// revisions counts the changes to each kind of order, so that one ends no position in another. Counts only rise.
var revisions = map[string]int{}

// String returns the spec on one line, such as "pk(p=8 k=4) seed=7 epochs=3". Settings at their
// defaults are left out, and a long table is shown as its size and hash.
func (s Spec) String() string {
	return strings.TrimSpace(describeOrder(s.Order) + " " + joinSettings(settingsOf(s)))
}

// Diff names the settings in which other differs from s, as in "seed was 7, is now 8". It returns ""
// if they define the same batches, whatever their Epochs.
func (s Spec) Diff(other Spec) string {
	var diffs []string
	note := func(name, was, now string) {
		if was != now {
			diffs = append(diffs, fmt.Sprintf("%s was %s, is now %s", name, was, now))
		}
	}
	note("order", describeOrder(s.Order), describeOrder(other.Order))
	s, other = s.withDefaults(), other.withDefaults()
	other.Epochs = s.Epochs
	now := settingsOf(other)
	for i, was := range settingsOf(s) {
		note(was.name, was.value, now[i].value)
	}
	return strings.Join(diffs, "; ")
}
