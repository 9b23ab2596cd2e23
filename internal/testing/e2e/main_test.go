package e2e

import (
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

func TestMain(m *testing.M) {
	suite.Parallel(12)
	m.Run()
}
