"""IPF006: `optimizer.step()` between a forward and its backward"""

from inplacefix_rules.choices.training import step_choices
from inplacefix_rules.repairs.advice import step_advice
from inplacefix_rules.repairs.ladder import training_edits
from inplacefix_rules.rule import Rule

RULE = Rule(
    code="IPF006",
    name="early-step",
    summary="Weights are updated between a forward and its backward.",
    explanation="""
        `optimizer.step()` and `load_state_dict()` write into the weights, and a backward through an earlier forward
        still needs the old ones. This is common with two optimizers (GANs, actor-critic methods), with one forward
        that serves several steps, and with a hidden state that carries its graph into the next step. Torch has
        detected it since 1.5; before that, such code ran with wrong gradients.
    """,
    example="""
         import torch
         from torch import nn

         generator = nn.Sequential(nn.Linear(2, 4), nn.Linear(4, 4))
         critic = nn.Linear(4, 1)
         opt_g = torch.optim.SGD(generator.parameters(), lr=0.1)
         opt_d = torch.optim.SGD(critic.parameters(), lr=0.1)
         for _ in range(3):
             fake = generator(torch.randn(8, 2))
             opt_g.zero_grad()
             (-critic(fake).mean()).backward(retain_graph=True)
             opt_g.step()
             opt_d.zero_grad()
        -    critic(fake).square().mean().backward()
        +    critic(fake.detach()).square().mean().backward()
             opt_d.step()
    """,
    repairs="""
        The edits are `.detach()`, moving the step or the later update, and `backward(inputs=...)`. One is written
        only if a run shows that every loss, every gradient that an optimizer uses and the final weights stay the
        same. Otherwise the repair is a choice about the training, and the finding offers each as a patch for
        `apply --choose`.
    """,
    candidates=training_edits,
    advice=step_advice,
    choices=step_choices,
)
