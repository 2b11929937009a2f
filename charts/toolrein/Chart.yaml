apiVersion: v2
name: toolrein
description: A proxy between AI agents and LLM APIs that governs tool calls
type: application
version: 0.1.0
appVersion: 0.1.0
