// Package browser drives headless Chromium in tests, on Linux.
package browser
