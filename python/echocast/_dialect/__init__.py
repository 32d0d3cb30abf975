"""The vocabulary of echostatenetwork 0.2.3, mapped onto ours. No layer below knows it."""
