// SDformerFlow's nets, written with every construct that the published Trajectory.mqh files use.
#property copyright "Тест ®"
#include "..\NeuroNet_DNG\NeuroNet.mqh"
int iLatentLayer=-1;
#define FileName        "SDformerFlow"
#define HistoryBars     120            // bars in a window
#define BarDescr        9
#define AccountDescr    13
#define NActions        6
#define NRewards        1
#define NForecast       24
#define BatchSize       1e+4
#define EtalonBalance   1e3
#define NSkills         64
#define NScenarios      10
#define EmbeddingSize   32
#define AttentionLayers 7
#define LatentCount     256
#define LatentLayer     iLatentLayer
#define NHeads          4
#define DiscFactor      0.5f
#define tau             0.9f
#define TragetUpdate    60*24
#define STE_Multiplier  1.0f/2
#define Sides           NActions/3
#define SignalFile(agent) StringFormat("Signals\\Signal%d.csv",agent)

struct SBar
  {
   float values[HistoryBars * BarDescr];
         SBar(void);
   void  operator=(const SBar &other) { ArrayCopy(values, other.values); }
  };
SBar::SBar(void) { ArrayInitialize(values, 0); }

bool CreateEncoderDescriptions(CArrayObj *&encoder, CArrayObj *&stfs)
  {
   CLayerDescription *d, *body;
   if(!encoder)
     {
      encoder = new CArrayObj();
      if(!encoder)
         return false;
     }
   encoder.Clear();
   if(!(d = new CLayerDescription()) || !encoder.Add(d))
     { delete d; return false; }
   d.type = defNeuronBaseOCL;                    // set after Add: the net holds the object itself
   uint size = d.count = (HistoryBars * BarDescr);
   d.activation = None;
   d.optimization = ADAM;
   iLatentLayer = int(false);

   d = new CLayerDescription();
   d.Copy(encoder.At(0));
   d.type = defNeuronBatchNormWithNoise;
   d.batch = BatchSize;
   for(int i = 0; i < 1; i++)
      if(!encoder.Add(d))
        { delete d; return false; }
      else
         iLatentLayer++;

   if(HistoryBars > 1)
     {
      d = new CLayerDescription();
      d.Copy(encoder.At(1));
      d.type = defNeuronConcatDiff;
      d.count = (size + BarDescr - 1) / BarDescr;
      d.layers = BarDescr;
      d.step = MathMax(d.count / 1000, 1);
      encoder.Add(d);
      iLatentLayer++;
     }
   else
      return false;

   uint window = d.layers;
   window *= 2;
   d = new CLayerDescription();
   d.type = defMamba4CastEmbeding;
   d.count = HistoryBars;
   d.window = window;
   window = d.window_out = NSkills;
     {
      uint temp[] = {PeriodSeconds(PERIOD_D1), PeriodSeconds(PERIOD_MN1)};
      if(ArrayCopy(d.windows, temp) < (int)temp.Size())
         return false;
     }
   d.batch = 1e4;
   d.activation = None;
   d.optimization = ADAM;
   encoder.Add(d);
   iLatentLayer++;

   d = new CLayerDescription();
   d.type = defNeuronSDformerFlow;
     {
      int temp[] = {window,     // in
                    128, 64,    // the stem
                    64, 32, 16, 16
                   };
      if(ArrayCopy(d.windows, temp) <= 0)
         return false;
     }
     { uint temp[] = {2, 3, 2, 2, 6, 2}; ArrayCopy(d.units, temp); }
     { uint temp[] = {3, 6, 12, 24}; ArrayCopy(d.heads, temp); }
   d.count = HistoryBars;
   d.window_out = 32;
   d.batch = BatchSize;
   d.optimization = ADAM;
   encoder.Add(d);
   iLatentLayer++;

   body = encoder.At(encoder.Total() - 1);
   window = body.windows[body.units[0]];
   for(int i = 0; i < 3; i++)
     {
      d = new CLayerDescription();
      d.optimization = ADAM;
      d.activation = None;
      if(i == 0)
        {
         d.type = defNeuronBaseOCL;
         d.count = window * body.count;
        }
      else if(i == 1)
        {
         d.type = defNeuronSTFS;
         uint channels[] = {window, BarDescr}, rows[] = {body.count, NForecast};
         ArrayCopy(d.windows, channels);
         ArrayCopy(d.units, rows);
         d.activation = TANH;
        }
      else
        {
         d.type = defNeuronBatchNormOCL;
         d.count = NForecast*BarDescr;
         d.batch = BatchSize;
        }
      stfs.Add(d);
     }
   return true;
  }

CLayerDescription *Append(CArrayObj *net, int type, uint count = 0)
  {
   CLayerDescription *d = new CLayerDescription();
   d.type = type;
   d.optimization = ADAM;
   if(count > 0)
      d.count = count;
   net.Add(d);
   return d;
  }

void AttendToLatent(CArrayObj *net, uint rows, uint width)
  {
   Append(net, defNeuronBaseOCL, rows * width).activation = None;
   CLayerDescription *d = Append(net, defNeuronBatchNormOCL, rows * width);
   d.batch = BatchSize;
   d.activation = None;
   d = Append(net, defNeuronCrossDMHAttention);
   uint windows[] = {width, 64}, units[] = {rows, HistoryBars};
   ArrayCopy(d.windows, windows);
   ArrayCopy(d.units, units);
   d.step = NHeads;
   d.window_out = 32;
   d.batch = 1e4;
   d.layers = AttentionLayers;
   d.activation = None;
   for(int i = 0; i < 2; i++)
     {
      d = Append(net, defNeuronSpikeConv, rows);
      d.step = d.window = width;
      width = d.window_out = (i == 0 ? EmbeddingSize : LatentCount / d.count);
      d.variables = 1;
      d.batch = BatchSize;
     }
  }

bool CreateDescriptions(CArrayObj *actor,
                        CArrayObj *critic
                       )
  {
   AttendToLatent(actor, 1, AccountDescr);
   Append(actor, defNeuronBaseOCL, 2 * NActions).activation = SIGMOID;
   Append(actor, defNeuronVAEOCL, NActions);
   CLayerDescription *d = Append(actor, defNeuronConvOCL, Sides);
   d.window = d.step = d.window_out = 3;
   d.activation = SIGMOID;

   AttendToLatent(critic, Sides, 3);
   d = Append(critic, defNeuronBaseOCL, NRewards);
   d.batch = BatchSize;
   d.activation = None;
   return true;
  }

#ifndef Study
bool IsNewBar(void)
  {
   static datetime seen = D'2020.01.01 00:00';
   return seen < iTime(Symb.Name(), TimeFrame, 0);
  }
#endif
vector<float> Shares(SBar &bars[]) { return vector<float>::Ones(bars.Size()) / bars.Size(); }
template<typename T> T Twice(T value) { return value + value; }
class CNote : public CObject
  {
public:
   color shade;
         CNote(void) : shade(C'1,2,3') {}
        ~CNote(void) {};
  };
