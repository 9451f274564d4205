"""The native engine, which runs a plan as generated machine code; see docs/native-engine.md."""
