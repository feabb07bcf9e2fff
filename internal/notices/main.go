// Command notices writes the licences of the code that a built storectl contains.
//
//	go run ./internal/notices BINARY FILE
package main

import (
	"bytes"
	"debug/buildinfo"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var legal = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying|notice|patents)`)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: notices BINARY FILE")
	}
	text, err := notices(os.Args[1])
	if err == nil {
		err = os.WriteFile(os.Args[2], text, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func notices(binary string) ([]byte, error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := add(&text, "Go", "env", "GOROOT"); err != nil {
		return nil, err
	}
	for _, dep := range info.Deps {
		if err := add(&text, dep.Path+" "+dep.Version, "list", "-m", "-f", "{{.Dir}}", dep.Path); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

// add appends the legal files of the folder that a go command prints.
func add(text *bytes.Buffer, title string, goArgs ...string) error {
	printed, err := exec.Command("go", goArgs...).Output()
	if err != nil {
		return fmt.Errorf("finding %s: %w", title, err)
	}
	dir := strings.TrimSpace(string(printed))
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	before := text.Len()
	for _, entry := range entries {
		if entry.IsDir() || !legal.MatchString(entry.Name()) {
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(text, "==== %s: %s\n\n%s\n", title, entry.Name(), content)
	}
	if text.Len() == before {
		return fmt.Errorf("%s has no licence in %s", title, dir)
	}
	return nil
}
