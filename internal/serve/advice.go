package serve

import (
	"regexp"
	"strings"
)

// respellings turn the library's advice, which names Go's functions and the command's flags, into Python's.
var respellings = []struct {
	advice *regexp.Regexp
	python string
}{
	{regexp.MustCompile(`Restart \(--restart\)`), "restart=True"},
	{regexp.MustCompile(`Subset\(ByRange\(0, (\d+)\)\) \(--range 0:\d+\)`), "subset(rows=range($1))"},
	{regexp.MustCompile(`Subset\(ByRange\(0, oldLength\)\) \(--range\)`), "subset(rows=range(old_length))"},
	{regexp.MustCompile(`\(storectl rollback\)`), "with store.rollback"},
	{regexp.MustCompile(`ResumeAhead \(storectl resume --ahead\)`), "store.resume(ahead=True)"},
	{regexp.MustCompile(`which RemoveLoader removes`), "which remove(name, loader=True) removes"},
	{regexp.MustCompile(`use ReadIndexes`), "use read_indexes"},
	{regexp.MustCompile(`from Seek or Next`), "from seek or state_dict"},
	{regexp.MustCompile(`force the (push|pull|removal)`), "give force=True for the $1"},
	{regexp.MustCompile(`\bmax samples\b`), "max_samples"},
	{regexp.MustCompile(`\(import --samples, or`), "(samples=, or"},
	{regexp.MustCompile(`(^|[ (])--dtype (float32)\b`), `${1}dtype="$2"`},
	{regexp.MustCompile(`(^|[ (])--encoding (utf-16le|windows-1252)\b`), `${1}encoding="$2"`},
	{regexp.MustCompile(`(^|[ (])--header-line (\d+)\b`), "${1}header_line=$2"},
}

var (
	quoted      = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	valueFlags  = regexp.MustCompile(`(^|[ (])--(keys?|labels?|data|samples|format|dtype|encoding|separator|header-line|columns|chunk-size)\b`)
	switchFlags = regexp.MustCompile(`(^|[ (])--(no-header|no-quotes|skip-ids|append|in-place)\b`)
)

// inPython respells a message's advice. What is in quotes is the user's own text, and stays.
func inPython(message string) string {
	var respelt strings.Builder
	done := 0
	for _, span := range quoted.FindAllStringIndex(message, -1) {
		respelt.WriteString(respell(message[done:span[0]]))
		respelt.WriteString(message[span[0]:span[1]])
		done = span[1]
	}
	respelt.WriteString(respell(message[done:]))
	return respelt.String()
}

func respell(text string) string {
	for _, r := range respellings {
		text = r.advice.ReplaceAllString(text, r.python)
	}
	text = valueFlags.ReplaceAllStringFunc(text, func(flag string) string { return argument(flag) + "=" })
	return switchFlags.ReplaceAllStringFunc(text, func(flag string) string { return argument(flag) + "=True" })
}

func argument(flag string) string {
	return strings.ReplaceAll(strings.Replace(flag, "--", "", 1), "-", "_")
}
