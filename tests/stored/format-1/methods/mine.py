import torch

import cdelib


class Concatenate(cdelib.Method):
    class Options(cdelib.Options):
        hidden: int = 8

    def __init__(self, setup):
        super().__init__(setup)
        hidden, linear = self.options.hidden, torch.nn.Linear
        self.head = torch.nn.Sequential(linear(2 * self.width, hidden), linear(hidden, len(self.actions)))
        self.optimizer = self.make_optimizer()

    def predict(self, batch):
        return self.head(torch.cat(self.encode(batch), dim=1))

    def update(self, batch):
        loss = torch.nn.functional.cross_entropy(self.predict(batch), batch.action)
        self.step(self.optimizer, loss)
        return {"loss": loss}
