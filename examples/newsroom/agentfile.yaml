# An editor hands one story to a researcher and a writer at once, then joins their work.
#
#   swarmctl run agentfile.yaml "Write a short piece on RAG"                # needs no key: plays replies.yaml
#   swarmctl run agentfile.yaml --model auto "Write a short piece on RAG"   # the first model that you have a key for
name: newsroom

limits:
  max_cost: 0.50
  timeout: 5m

agents:
  editor:
    model: scripted/replies.yaml
    description: Plans a story and puts it together
    instruction: |
      You run a small newsroom. For each story, hand out both jobs in one parallel transfer: ask the researcher
      for the facts, and the writer for a headline and an opening. Then join their work into one piece of at
      most 120 words, in plain text.
    collaborators: [researcher, writer]
    welcome_message: The newsroom is open. Ask for a story, or try /story TOPIC.
    commands:
      story:
        description: Write a short piece on a topic
        instruction: Write a short piece on ${args}

  researcher:
    model: scripted/replies.yaml
    description: Gives the facts on a topic
    instruction: Give the three facts that matter most, one short line each. Say so if you are unsure of one.

  writer:
    model: scripted/replies.yaml
    description: Writes headlines and openings
    instruction: Write a headline and a two-sentence opening for a general reader, in plain text.
