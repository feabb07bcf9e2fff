package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// publish replaces the tables of the page by the results in the files, and draws the chart beside it.
// The table of a suite that has no results is left as it is.
func publish(page string, files []string) error {
	rep, err := mergeReports(files)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	bySuite := map[string][]result{}
	for _, line := range rep.Results {
		bySuite[line.Suite] = append(bySuite[line.Suite], line)
	}
	chartPath := strings.TrimSuffix(page, filepath.Ext(page)) + ".svg"
	sections := map[string]string{
		"machine": rep.Machine + "\n",
		"chart":   fmt.Sprintf("![%s](%s)\n", chartTitle, filepath.Base(chartPath)),
	}
	for suite, lines := range bySuite {
		sections[suite] = markdown(lines)
	}
	for name, contents := range sections {
		begin, end := "<!-- begin "+name+" -->", "<!-- end "+name+" -->"
		section := regexp.MustCompile("(?s)" + regexp.QuoteMeta(begin) + ".*?" + regexp.QuoteMeta(end))
		if !section.Match(text) {
			return fmt.Errorf("%s lacks the lines %s and %s", page, begin, end)
		}
		text = section.ReplaceAllLiteral(text, []byte(begin+"\n\n"+contents+"\n"+end))
	}
	chart, err := drawChart(rep.Results)
	if err != nil {
		return err
	}
	if err := os.WriteFile(chartPath, chart, 0o644); err != nil {
		return err
	}
	return os.WriteFile(page, text, 0o644)
}

// mergeReports joins runs on one machine. Where two have a row with the same peer, the later file counts.
func mergeReports(files []string) (*report, error) {
	var merged report
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		var rep report
		if err := json.Unmarshal(text, &rep); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if len(rep.Results) == 0 {
			return nil, fmt.Errorf("%s has no results", file)
		}
		if merged.Machine != "" && rep.Machine != merged.Machine {
			return nil, fmt.Errorf("%s is from %q, and %s from %q", file, rep.Machine, files[0], merged.Machine)
		}
		merged.Machine = rep.Machine
		for _, line := range rep.Results {
			if rep.Scale != 1 {
				line.Row += fmt.Sprintf(" (at scale %g)", rep.Scale)
			}
			same := func(old result) bool { return old.Suite == line.Suite && old.Row == line.Row && old.Peer == line.Peer }
			if i := slices.IndexFunc(merged.Results, same); i >= 0 {
				merged.Results[i] = line
			} else {
				merged.Results = append(merged.Results, line)
			}
		}
	}
	return &merged, nil
}
