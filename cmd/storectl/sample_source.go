package main

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/samplestore/samplestore/store"
)

// sourceFlags are the flags that make a subset or a mixture.
type sourceFlags struct {
	set         *pflag.FlagSet
	labels, mix []string
	span, rows  string
	split       string
	fraction    float64
	splitSeed   uint64
}

func (f *sourceFlags) register(set *pflag.FlagSet) {
	f.set = set
	set.StringArrayVar(&f.labels, "label", nil, "keep only the rows with this `LABEL`; repeat it for more")
	set.StringVar(&f.span, "range", "", "keep only the rows `FROM:TO`, without TO itself; either may be left out")
	set.StringVar(&f.rows, "rows", "", "keep only the row numbers in this `FILE`")
	set.StringVar(&f.split, "split", "", "keep one `SIDE` of a stable split by key: training or validation")
	set.Float64Var(&f.fraction, "split-fraction", 0.1, "the validation side's `SHARE`")
	set.Uint64Var(&f.splitSeed, "split-seed", 0, "the split's seed, `N`")
	set.StringArrayVar(&f.mix, "mix", nil, "mix in a dataset, as `DATASET=WEIGHT`; repeat it. NAME comes first, with weight 1 unless given")
}

// open returns the named dataset, as the flags filter and mix it.
func (f *sourceFlags) open(a *app, st *store.Store, name string) (store.Source, error) {
	if f.split == "" && (f.set.Changed("split-fraction") || f.set.Changed("split-seed")) {
		return nil, usagef("say which side of the split to keep, with --split training or --split validation")
	}
	if f.mix == nil {
		return f.subset(a, st, name)
	}
	names, weights := []string{name}, map[string]float64{}
	for _, arg := range f.mix {
		dataset, weight, err := parseWeight("--mix", "DATASET", arg)
		if err != nil {
			return nil, err
		}
		if _, twice := weights[dataset]; twice {
			return nil, usagef("--mix names %q twice", dataset)
		}
		weights[dataset] = weight
		if dataset != name {
			names = append(names, dataset)
		}
	}
	if _, ok := weights[name]; !ok {
		weights[name] = 1
	}
	var parts []store.Part
	for _, dataset := range names {
		source, err := f.subset(a, st, dataset)
		if err != nil {
			return nil, err
		}
		parts = append(parts, store.Part{Source: source, Weight: weights[dataset]})
	}
	return store.Mix(parts...)
}

func (f *sourceFlags) subset(a *app, st *store.Store, name string) (store.Source, error) {
	ds, err := st.Dataset(name)
	if err != nil {
		return nil, err
	}
	filters, err := f.filters(a, ds.Len())
	if err != nil || filters == nil && f.split == "" {
		return ds, err
	}
	subset, err := ds.Subset(filters...)
	if err != nil || f.split == "" {
		return subset, err
	}
	training, validation, err := subset.Split(f.fraction, f.splitSeed)
	switch side := strings.ToLower(f.split); {
	case slices.Contains([]string{"training", "train"}, side):
		return training, err
	case slices.Contains([]string{"validation", "val"}, side):
		return validation, err
	}
	return nil, usagef("--split is %q; use training or validation", f.split)
}

func (f *sourceFlags) filters(a *app, length int) (filters []store.Filter, _ error) {
	if f.labels != nil {
		filters = append(filters, store.ByLabel(f.labels...))
	}
	if f.set.Changed("range") {
		first, end, ok := strings.Cut(f.span, ":")
		from, fromErr := strconv.Atoi(cmp.Or(first, "0"))
		to, toErr := strconv.Atoi(cmp.Or(end, strconv.Itoa(length)))
		if !ok || fromErr != nil || toErr != nil {
			return nil, usagef("--range %q is not FROM:TO, such as 0:1000", f.span)
		}
		filters = append(filters, store.ByRange(from, to))
	}
	if !f.set.Changed("rows") {
		return filters, nil
	}
	numbers, err := a.readNumbers(f.rows, "")
	rows := make([]int, len(numbers))
	for i, n := range numbers {
		rows[i] = int(n)
		if float64(rows[i]) != n {
			return nil, usagef("%s: value %d is %v, which is not a row number", f.rows, i+1, n)
		}
	}
	return append(filters, store.ByRows(rows...)), err
}
