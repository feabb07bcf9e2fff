package dataset

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// A labelSet is a dataset's name and classes, which tell whether it is related to another.
type labelSet struct {
	library *Library
	name    string
	labels  []string
}

// A relation is what two datasets have in common.
type relation struct {
	splits bool // their names are those of two splits of one set
	shared int  // labels
	// related says that they are taken for data of one task, whose labels must have the same ids.
	related bool
}

// relate compares two datasets, given the ids of a's labels. Those that share a label are related if:
//
//	their names differ only in a word such as "train" or "val"; or
//	more than three quarters of all their labels are shared; or
//	half of the labels of either are shared and are no numbers, which any two tasks may use.
func relate(a labelSet, ids map[string]int32, b labelSet) relation {
	var shared, words int
	for _, label := range b.labels {
		if _, found := ids[label]; !found {
			continue
		}
		shared++
		if _, err := strconv.ParseFloat(label, 64); err != nil {
			words++
		}
	}
	if shared == 0 {
		return relation{}
	}
	splits := areSplits(a.name, b.name)
	if a.name == b.name {
		splits = areSplits(filepath.Base(a.library.keeper.Path), filepath.Base(b.library.keeper.Path))
	}
	all, fewer := len(a.labels)+len(b.labels)-shared, min(len(a.labels), len(b.labels))
	return relation{splits, shared, splits || 4*shared > 3*all || 2*words >= fewer}
}

var (
	nameWord   = regexp.MustCompile(`\pL+|\pN+`)
	splitWords = []string{"train", "training", "val", "valid", "validation", "dev", "eval", "evaluation", "test", "testing", "holdout"}
)

func areSplits(a, b string) bool { return slices.Equal(stemOf(a), stemOf(b)) }

// stemOf returns the words and numbers of a name, but for those that name a split.
func stemOf(name string) []string {
	words := nameWord.FindAllString(strings.ToLower(name), -1)
	return slices.DeleteFunc(words, func(word string) bool { return slices.Contains(splitWords, word) })
}

// relatedClasses returns the classes of the dataset most closely related to own, among those that go on from
// the classes which own has settled. It returns nil if there is none, or if own has no label left to number.
func (l *Library) relatedClasses(own labelSet, settled []string) ([]string, error) {
	if len(own.labels) == len(settled) {
		return nil, nil
	}
	var ids map[string]int32
	var best []string
	var bestRank []int
	for _, name := range l.keeper.Names(state.KindDataset) {
		if name == own.name {
			continue
		}
		classes, rows, err := l.classesOf(name)
		// A dataset that is damaged, of a later release, or just removed has no ids to agree with.
		if err != nil && !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, errs.ErrVersion) && !errors.Is(err, errs.ErrNotFound) {
			return nil, err
		}
		if len(classes) <= len(settled) || !slices.Equal(classes[:len(settled)], settled) {
			continue
		}
		if ids == nil {
			ids = idsOf(own.labels)
		}
		r := relate(own, ids, labelSet{l, name, classes})
		rank := []int{0, r.shared, rows}
		if r.splits {
			rank[0] = 1
		}
		if r.related && slices.Compare(rank, bestRank) > 0 {
			best, bestRank = classes, rank
		}
	}
	return best, nil
}

// classesOf reads a dataset's classes and length, and none of its indexes.
func (l *Library) classesOf(name string) (classes []string, rows int, err error) {
	var m Manifest
	pin, err := l.keeper.OpenObject(state.KindDataset, name, &m)
	if err != nil {
		return nil, 0, err
	}
	defer pin.Release()
	if err := m.validate(); err != nil {
		return nil, 0, err
	}
	c, err := m.loadClassMap(func() ([]string, error) { return m.loadClassNames(pin.File) })
	return c.Classes, m.Rows, errs.About(state.KindDataset, name, err)
}
