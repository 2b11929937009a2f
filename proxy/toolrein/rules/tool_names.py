"""Rates a tool by the words of its name."""

from toolrein.rules.values import Name, RiskValue

RiskByName = dict[Name, RiskValue]
