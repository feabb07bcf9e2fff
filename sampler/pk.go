package sampler

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

// PK makes each batch of P distinct classes with K rows each, for metric learning. Classes take
// even turns in a new order each round, and a class's rows are all used before any is used again;
// both carry on across epochs. A row repeats in its group only if its class has fewer than K.
// Ranks get whole groups. Rows without a label are never drawn. Over a Mixture, each batch is of one part.
type PK struct {
	P int `json:"p"`
	K int `json:"k"`
	// Batches is the length of an epoch. By default it is the rows divided by P*K, rounded up.
	Batches int `json:"batches,omitempty"`
}

func (PK) kind() string { return "pk" }

func (o PK) check() error {
	switch {
	case o.P < 1 || o.K < 1:
		return errs.Invalidf("pk has p=%d and k=%d; give at least 1 class a batch (p) and 1 row a class (k)", o.P, o.K)
	case o.P > maxBatch/o.K:
		return errs.Invalidf("pk has p=%d and k=%d, and a batch holds at most %d rows; lower one of them", o.P, o.K, maxBatch)
	case o.Batches < 0 || o.Batches > maxLength/(o.P*o.K):
		return errs.Invalidf("pk batches is %d; give a number from 1 to %d, or 0 for the default", o.Batches, maxLength/(o.P*o.K))
	}
	return nil
}

func (o PK) bind(data Data, k random.Key) (plan, error) {
	if err := o.check(); err != nil {
		return plan{}, err
	}
	lists, err := readClassLists(o, data)
	if err != nil {
		return plan{}, err
	}
	if o.P > lists.len() {
		return plan{}, errs.Invalidf("pk asks for %d classes a batch, and the data has %d; lower p", o.P, lists.len())
	}
	batch := o.P * o.K
	w := &pkWalker{k: o.K, lists: lists, rowKey: k.Child(1), length: batch * cmp.Or(o.Batches, (data.Len()+batch-1)/batch)}
	w.classDeck.effort, w.rowDeck.effort = thorough, quick
	w.classDeck.reset(lists.len(), o.P, k.Child(0))
	return plan{walker: w, length: w.length, group: o.K, batch: batch}, nil
}

type pkWalker struct {
	k, length  int
	lists      *classLists
	rowKey     random.Key
	firstGroup int // of the current epoch, among those of all epochs

	classDeck, rowDeck deck
	classes, places    []int
	spans              []span
}

type span struct{ first, size int }

func (w *pkWalker) enter(epoch int) (int, error) {
	if err := checkEpoch(epoch, w.length); err != nil { // a later order of a chain may have shorter epochs
		return 0, err
	}
	w.firstGroup = epoch * (w.length / w.k)
	return w.length, nil
}

func (w *pkWalker) fill(dst []int, offset int) error {
	first, skip := w.firstGroup+offset/w.k, offset%w.k
	groups := (skip + len(dst) + w.k - 1) / w.k
	w.classes, w.spans, w.places = resize(w.classes, groups), resize(w.spans, groups), resize(w.places, groups*w.k)
	w.classDeck.deal(w.classes, first)
	for i, class := range w.classes { // in a loop of its own, so that the cache misses overlap
		w.spans[i].first, w.spans[i].size = w.lists.span(class)
	}
	turn, left := first/w.lists.len(), w.lists.len()-first%w.lists.len()
	for i, class := range w.classes {
		group, start := w.places[i*w.k:][:w.k], w.spans[i].first
		w.dealGroup(group, w.spans[i].size, turn, w.rowKey.Child(class))
		for j := range group {
			group[j] += start
		}
		left--
		if left == 0 {
			turn, left = turn+1, w.lists.len()
		}
	}
	w.lists.gather(dst, w.places[skip:][:len(dst)])
	return nil
}

// dealGroup picks the rows that a class gives on its turn, by their number within the class.
func (w *pkWalker) dealGroup(group []int, size, turn int, k random.Key) {
	if size >= 2*len(group) {
		round, offset := turn*len(group)/size, turn*len(group)%size
		if size > maxTiny && offset >= len(group) && offset+len(group) <= size { // the deck reorders none of it
			count(group, offset)
			permuteFew(w.rowDeck.effort, group, size, k.Child(round))
			return
		}
		w.rowDeck.reset(size, len(group), k)
		w.rowDeck.deal(group, turn*len(group))
		return
	}
	// A small class goes round one order, and is shuffled anew after size turns, which end evenly.
	place := turn * len(group) % size
	for i := range group {
		group[i] = place
		place++
		if place == size {
			place = 0
		}
	}
	permute(group, size, k.Child(turn/size))
}

// PerClass draws K rows from every class, with replacement, one class after another. This is
// MindSpore's PKSampler. Batches may cut across classes.
type PerClass struct {
	K int `json:"k"`
	// Sorted takes the classes by ascending label: integers by value, then other labels by
	// their bytes. Otherwise they come in a new order each epoch.
	Sorted bool `json:"sorted,omitempty"`
	Count  int  `json:"count,omitempty"` // at most this many rows an epoch; 0 means all
}

func (PerClass) kind() string { return "per-class" }

func (o PerClass) bind(data Data, k random.Key) (plan, error) {
	lists, err := readClassLists(o, data)
	if err != nil {
		return plan{}, err
	}
	if o.K < 1 || o.K > maxLength/lists.len() {
		return plan{}, errs.Invalidf("per-class k is %d; give a number from 1 to %d", o.K, maxLength/lists.len())
	}
	length, err := capped(o, o.Count, o.K*lists.len())
	if err != nil {
		return plan{}, err
	}
	var byLabel, classes, places []int
	if o.Sorted {
		byLabel = sortLabels(lists.labels)
	}
	p := pointwisePlan(length, k, func(run []int, epoch random.Key) error {
		offset := run[0]
		first := offset / o.K
		classes, places = resize(classes, (offset+len(run)-1)/o.K-first+1), resize(places, len(run))
		if o.Sorted {
			copy(classes, byLabel[first:])
		} else {
			count(classes, first)
			permute(classes, lists.len(), epoch.Child(0))
		}
		draws, i := epoch.Child(1), 0
		for turn, class := range classes {
			start, size := lists.span(class)
			for end := min(len(run), (first+turn+1)*o.K-offset); i < end; i++ {
				places[i] = start + random.Below(draws.Word(uint64(offset+i)), size)
			}
		}
		lists.gather(run, places)
		return nil
	})
	p.byLabels = true
	return p, nil
}

// sortLabels returns the indexes of labels in ascending order.
func sortLabels(labels []string) []int {
	type entry struct {
		isText, index int
		value         int64
	}
	entries := make([]entry, len(labels))
	for i, label := range labels {
		if value, err := strconv.ParseInt(label, 10, 64); err == nil {
			entries[i] = entry{index: i, value: value}
		} else {
			entries[i] = entry{index: i, isText: 1}
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if c := cmp.Or(a.isText-b.isText, cmp.Compare(a.value, b.value)); c != 0 {
			return c
		}
		return strings.Compare(labels[a.index], labels[b.index])
	})
	order := make([]int, len(entries))
	for i, e := range entries {
		order[i] = e.index
	}
	return order
}
